"""`python -m frechetreg.demo` prints a summary for each of two shipped data sets."""

import frechetreg as fr


def main() -> None:
    penguins = fr.datasets.load_penguins()
    print(fr.frechet_ols("bill_length_mm + bill_depth_mm ~ species + sex", penguins).fit().summary())
    print("\n")
    delays = fr.datasets.load_flight_delays()
    model = fr.frechet_ols('cols("q_*") ~ precip + visibility + weekend', delays, space="wasserstein")
    print(model.fit().summary())


if __name__ == "__main__":
    main()
