"""Real example data. Each loader returns a fresh DataFrame that goes straight into a formula.

Sources, licences and credits are in each docstring and in ``data/SOURCES.md``.
"""

from pathlib import Path

import pandas as pd

__all__ = ["load_flight_delays", "load_penguins"]


def _read(name: str, dates: tuple[str, ...] = ()) -> pd.DataFrame:
    return pd.read_csv(Path(__file__).parent / "data" / f"{name}.csv", parse_dates=list(dates))


def _read_with_days(name: str) -> pd.DataFrame:
    """A New York table, after the calendar and weather of each row's day."""
    days = _read("new_york_days", dates=("date",))
    days["season"] = pd.Categorical(days["season"], ["winter", "spring", "summer", "autumn"])
    return days.merge(_read(name, dates=("date",)), on="date")


def load_penguins() -> pd.DataFrame:
    """Body measurements of 344 penguins near Palmer Station, Antarctica.

    Returns
    -------
    DataFrame, shape (344, 8)
        ``species``, ``island``, ``bill_length_mm``, ``bill_depth_mm``, ``flipper_length_mm``,
        ``body_mass_g``, ``sex`` and ``year``. Two birds have no measurements, and eleven no sex.

    Notes
    -----
    Collected by Kristen Gorman and the Palmer Station Long Term Ecological Research program, and
    published by Horst, Hill and Gorman (2020) as palmerpenguins. Licence: CC0.

    Examples
    --------
    >>> from frechetreg.datasets import load_penguins
    >>> load_penguins().shape
    (344, 8)
    """
    return _read("penguins")


def load_flight_delays() -> pd.DataFrame:
    """Each day's distribution of departure delays at New York's three airports in 2013.

    Returns
    -------
    DataFrame, shape (364, 107)
        One row a day, 1 January to 30 December. The predictors are ``date``, ``season``, ``weekend``
        (0 or 1), ``precip`` (mm), and the daily means ``visibility`` (km), ``wind_speed`` (km/h) and
        ``temp`` (°C). ``q_005``, ``q_015``, ..., ``q_995`` are the quantiles of delay in minutes, at the
        levels 0.005, 0.015, ..., 0.995 of the default Wasserstein grid. An early departure is negative,
        and cancelled flights are left out.

    Notes
    -----
    Derived from Hadley Wickham's nycflights13, whose flights come from the US Bureau of Transportation
    Statistics and whose weather comes from the Iowa Environmental Mesonet. Licence: CC0.

    Examples
    --------
    >>> from frechetreg.datasets import load_flight_delays
    >>> load_flight_delays().filter(like="q_").shape
    (364, 100)
    """
    return _read_with_days("flight_delays")
