"""The arguments of `read_survey`, as its messages name them: "skip=", and in a shell "--skip"."""

from pylod._support.messages import Argument

COLUMNS = Argument("columns", "")
DECIMAL = Argument("decimal", "")
ENCODING = Argument("encoding", "")
HEADER_ROWS = Argument("header_rows", "")
ID_COLUMN = Argument("id_column", "")
MISSING_VALUES = Argument("missing", "")
SEPARATOR = Argument("separator", "")
SHEET = Argument("sheet", "")
SKIP = Argument("skip", "")
WEIGHT_COLUMN = Argument("weight_column", "")

NO_HEADER = Argument("header_rows", "0")
NO_SKIP = Argument("skip", "0")
UNKNOWN_AS_GAP = Argument("handle_unknown", "'missing'")
