"""Writes a survey tool's export and a panel, in which 30% of the people begin as users."""

import numpy as np
import pandas as pd

N_PEOPLE, N_WAVES = 2000, 3
rng = np.random.default_rng(0)


def answers(is_user: np.ndarray) -> pd.DataFrame:
    says_yes = rng.random((len(is_user), 5)) < np.where(is_user, 0.85, 0.1)[:, None]
    return pd.DataFrame(np.where(says_yes, "Yes", "No"), columns=[f"q{i}" for i in range(1, 6)])


def main() -> None:
    is_user, waves = rng.random(N_PEOPLE) < 0.3, []
    export = answers(is_user)
    export.insert(0, "ResponseId", [f"R_{i:05}" for i in range(N_PEOPLE)])
    export.insert(0, "StartDate", pd.date_range("2024-03-01", periods=N_PEOPLE, freq="7min"))
    export.to_csv("export.csv", index=False, sep=";", encoding="utf-8-sig")
    for wave in range(1, N_WAVES + 1):
        waves.append(answers(is_user).assign(person=range(N_PEOPLE), wave=wave))
        is_user = rng.random(N_PEOPLE) < np.where(is_user, 0.9, 0.1)
    pd.concat(waves).to_csv("panel.csv", index=False)


if __name__ == "__main__":
    main()
