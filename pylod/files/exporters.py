"""The columns in which survey programs keep their own records, by name, in any file format."""

import re
from collections.abc import Sequence

RECORD = "the survey program's records"  # the reason that such a column is left out

# For each program: the names that only it writes, and those that a study might also choose. The
# latter count only beside one of the former. Names are in lower case, without spaces or marks.
_PROGRAMS = {
    "Qualtrics": (
        r"responseid|recordeddate|distributionchannel|userlanguage|durationinseconds"
        r"|recipient(lastname|firstname|email)|external(data)?reference|location(lat|long)itude"
        r"|.+(pagesubmit|firstclick|lastclick)|qrecaptchascore|qrelevantid.+",
        r"(start|end)date|status|ipaddress|progress|finished|responseset|.+clickcount|.+browser",
    ),
    "SurveyMonkey": (
        r"collectorid|ipaddress",
        r"respondentid|(start|end)date|date(created|modified)|ipaddress|customdata\d*|custom\d+",
    ),
    "SoSci Survey": (
        r"questnnr|lastdata|missrel|degtime|timersi",
        r"case|serial|ref|mode|language|started|time(\d{3}|sum)|mailsent|finished|qviewer"
        r"|(last|max)page|missing|status",
    ),
    "LimeSurvey": (
        r"submitdate|startlanguage|interviewtime|datelastaction",
        r"id|responseid|lastpage|seed|token|startdate|datestamp|ipaddr(ess)?|refurl|referrerurl"
        r"|date(submitted|started)|totaltime|(group|question)time.*|g?\d*q\d+time",
    ),
    "REDCap": (
        r"redcap(eventname|repeatinstrument|repeatinstance|dataaccessgroup|surveyidentifier)",
        r"(record|study)id|.+(complete|timestamp)|complete\?",
    ),
    "KoboToolbox and ODK": (
        r"submissiontime|validationstatus|submittedby|(meta)?instanceid|submitter(id|name)",
        r"start|end|today|deviceid|username|id|uuid|metarootuuid|notes|status|version|tags|index"
        r"|key|submissiondate|attachments(present|expected)|reviewstate|edits|formversion",
    ),
}
# These are records, but alone they do not identify a program.
_WIDESPREAD = "responseid", "ipaddress"
# Some programs can be told only by several common names that come together.
_TOGETHER = {
    "Qualtrics": ["startdate", "progress", "finished"],
    "REDCap": ["recordid", r".+complete|complete\?"],
}
# The order in which Qualtrics showed the choices, and what it notes of the respondent's device.
# Only the marks in these names tell them from items such as "libido1" and "extraversion".
_QUALTRICS_PARTS = r".+_(DO_\d+|Version|Operating[ _]?System|Resolution)"
# The records that name a respondent or a wave. A collector's ID also repeats, each time with
# another start date, but those two make no panel.
_OF_PANELS = r"(record|study|respondent|response)?id|serial|redcapeventname"


def records(names: Sequence[str], exporter: str = "") -> dict[int, str]:
    """The positions of the records among a file's columns, each with the reason to leave it out.

    `exporter` is the program, if the file's header shows it.
    """
    plain = list(map(_plain, names))
    found: list[int] = []
    for program, (own, common) in _PROGRAMS.items():
        sure, likely = _matching(own, plain), _matching(common, plain)
        is_known = any(plain[i] not in _WIDESPREAD for i in sure) or (sure and len(likely) > 2)
        are_together = program in _TOGETHER and all(_matching(x, plain) for x in _TOGETHER[program])
        is_known = is_known or program == exporter or are_together
        if program == "Qualtrics":
            likely += _matching(_QUALTRICS_PARTS, names)
        found += sure + likely if is_known else sure
    return dict.fromkeys(found, RECORD)


def records_of_no_panel(names: Sequence[str]) -> set[int]:
    """The positions of the records that can be neither a panel's sequences nor its times."""
    return {i for i in records(names) if not re.fullmatch(_OF_PANELS, _plain(names[i]))}


def has_repeating_forms(names: Sequence[str]) -> bool:
    """Whether the file is REDCap's, with a row for each time that someone filled in a form."""
    return "redcaprepeatinstance" in map(_plain, names)


def _plain(name: str) -> str:
    return re.sub(r"[^\w?]|_", "", name.casefold())


def _matching(pattern: str, names: Sequence[str]) -> list[int]:
    return [i for i, match in enumerate(map(re.compile(pattern).fullmatch, names)) if match]
