# %% [markdown]
# # 4. Covariance matrices and networks
#
# Seattle's summers are warmer than its winters. But does the weather also *vary together* differently? And
# which routes do New York's airlines cut at the weekend? Both responses are matrices, with rules that a fit
# must obey.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import frechetreg as fr

# %% [markdown]
# ## A covariance matrix for each month
#
# `by="month"` turns the daily readings into 48 covariance matrices. The predictor is the month's hours of
# daylight.

# %% Fitted covariance matrices at 9, 12 and 15 hours of daylight
weather = fr.datasets.load_seattle_weather()
formula = "temp_max + temp_min + wind ~ daylight"
results = fr.frechet_ols(formula, weather, space=fr.SPD("log_euclidean"), by="month").fit()
print(f"R² = {results.rsquared:.2f}, p = {results.global_test().pvalue:.0e}")
results.plot_fit("daylight", values=[9, 12, 15])
plt.show()

# %% [markdown]
# From dark months to light ones the variance of the daily high doubles, while those of the low and of the
# wind fall to about a third. Wind and the high change the sign of their covariance. Heat maps carry no
# uncertainty, and mix spread with dependence, so look at the correlations alone, with bands:

# %% The three correlations against daylight, with bands
correlations = fr.frechet_ols(formula, weather, space="correlation", by="month").fit()
correlations.plot_fit("daylight", kind="panels")
plt.show()
table = correlations.get_prediction({"daylight": [9, 15]}).summary_frame()
print(table.xs("[temp_max, wind]", level="response").round(2))

# %% [markdown]
# In winter a windy day tends to be a mild one (correlation 0.19), and in summer a cool one (−0.24). Neither
# interval holds 0.
#
# ## The metric is part of the model
#
# There is no one distance between covariance matrices, and each has its own mean. Compare the variance of the
# daily high in winter, and the smallest eigenvalue of a reckless extrapolation to 19 hours of daylight.

# %%
rows = {}
for metric in ["frobenius", "bures", "log_euclidean", "affine_invariant"]:
    fit = fr.frechet_ols(formula, weather, space=fr.SPD(metric), by="month").fit()
    winter, beyond = fit.predict({"daylight": [9, 19]})
    rows[metric] = {
        "winter variance": winter[0, 0],
        "least eigenvalue at 19 h": np.linalg.eigvalsh(beyond)[0],
    }
print(pd.DataFrame(rows).T.abs().round(2))

# %% [markdown]
# The Frobenius fit is least squares on the entries. It estimates the expected covariance, but its straight
# lines leave the space, and the fit stops at the edge: a singular matrix. The last two metrics work with
# logarithms, so they never reach the edge; in exchange they estimate a geometric kind of mean, which is
# smaller (9.38 against 10.09). Choose by what you want to estimate. R² cannot choose for you, since each
# metric has its own.
#
# ## A network for each day
#
# Each cell of `network` is an adjacency matrix that counts one day's flights between ten airports. The
# distance compares graph Laplacians, and no fitted edge is negative.

# %% The fitted route network on weekdays and at weekends
days = fr.datasets.load_flight_networks()
nodes = np.array(days.attrs["nodes"])
routes = fr.frechet_ols("network ~ weekend + season", days, space="network").fit(cov_type="HAC")
routes.plot_fit("weekend", at={"season": "spring"}, labels=nodes)
plt.show()

# %% [markdown]
# Some edges thin, but the eye is poor at comparing widths. A contrast gives every edge's change, with a
# band that covers all edges at once, so we may pick out the largest without cheating.

# %%
contrast = routes.get_contrast({"weekend": [1], "season": ["spring"]}, {"weekend": [0], "season": ["spring"]})
lower, upper = contrast.conf_band()
edges = np.nonzero(np.triu(routes.frechet_mean))
changes = pd.DataFrame(
    {"change": contrast.difference[0][edges], "lower": lower[0][edges], "upper": upper[0][edges]},
    index=[f"{a}–{b}" for a, b in zip(nodes[edges[0]], nodes[edges[1]], strict=True)],
).sort_values("change")
print(changes.iloc[[0, 1, 2, -2, -1]].round(1))

# %% [markdown]
# The largest cuts are at LaGuardia, on its business routes to Boston, Washington and Chicago: 10.3 fewer
# flights a day to Boston alone. No route clearly gains, as even the largest rise has 0 in its band.
#
# ## Exercises
#
# **1.** Average two flat ellipses at right angles, diag(9, 1) and diag(1, 9), under three metrics. Which mean
# keeps their determinant?

# %%
for metric in ["frobenius", "bures", "log_euclidean"]:
    mean = fr.SPD(metric).mean([np.diag([9, 1]), np.diag([1, 9])])
    print(f"{metric}: variances {mean[0, 0]:.0f}, determinant {np.linalg.det(mean):.0f}")

# %% [markdown]
# Only the logarithmic one keeps 9. The Frobenius mean swells to 25: more scatter than either matrix had.
#
# **2.** Measure the wind in km/h in place of m/s. Which metric's R² stays the same?

# %%
in_kmh = weather.assign(wind=3.6 * weather["wind"])
for metric in ["frobenius", "log_euclidean", "affine_invariant"]:
    fits = [fr.frechet_ols(formula, data, fr.SPD(metric), by="month").fit() for data in (weather, in_kmh)]
    print(f"{metric}: {fits[0].rsquared:.3f} and {fits[1].rsquared:.3f}")

# %% [markdown]
# Only the affine-invariant one's. With variables in different units, prefer it, or standardise them first.
