"""Information criteria: -2 (total log-likelihood) + a price for each parameter."""

import math


def criteria(mean_log_likelihood: float, n_cases: float, n_parameters: int) -> dict[str, float]:
    prices = {
        "aic": 2,
        "bic": math.log(n_cases),
        "caic": math.log(n_cases) + 1,
        "adjusted_bic": math.log((n_cases + 2) / 24),
    }
    deviance = -2 * n_cases * mean_log_likelihood
    return {name: deviance + price * n_parameters for name, price in prices.items()}
