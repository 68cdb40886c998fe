# %% [markdown]
# # 2. From least squares to Fréchet regression
#
# How can we predict something that cannot be multiplied by a slope, such as a compass direction? The way in
# is to notice that least squares never needed the slope.

# %%
import matplotlib.pyplot as plt
import numpy as np

import frechetreg as fr

# %% [markdown]
# ## A prediction is a weighted mean
#
# With one predictor the fitted line is $\bar y + \hat\beta (x - \bar x)$. Write out $\hat\beta$ and collect
# what multiplies each $y_i$:
#
# $$\hat y(x) = \sum_i w_i(x)\, y_i, \qquad
# w_i(x) = \frac1n \left[ 1 + \frac{(x_i - \bar x)(x - \bar x)}{\hat\sigma_x^2} \right].$$
#
# Here it is for a penguin's mass at a flipper length of 225 mm.

# %%
penguins = fr.datasets.load_penguins().dropna()
x, y = penguins["flipper_length_mm"].to_numpy(), penguins["body_mass_g"].to_numpy()
weights = (1 + (x - x.mean()) * (225 - x.mean()) / x.var()) / len(x)

results = fr.FrechetOLS(y, x).fit()
print(f"weighted mean {weights @ y:.1f} g, least squares {np.polyval(np.polyfit(x, y, 1), 225):.1f} g")
print("same as frechet_weights:", np.allclose(weights, results.frechet_weights([225])))
print(f"sum {weights.sum():.3f}, negative {np.mean(weights < 0):.0%}")

# %% [markdown]
# The weights sum to 1 and depend on the predictors alone. And 35% of them are negative.
#
# ## Why some are negative

# %% Each penguin's weight against its flipper length, for predictions at three lengths
queries = [201, 210, 225]
figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
for query, row, marker in zip(queries, results.frechet_weights(queries), "os^", strict=True):
    ax.plot(x, len(x) * row, marker, ms=3, label=f"predicting at {query} mm")
ax.axhline(0, color="grey", lw=0.8)
ax.set(xlabel="the penguin's own flipper length (mm)", ylabel="its weight × n")
ax.legend()
plt.show()

# %% [markdown]
# At the mean length, 201 mm, every bird counts the same. Away from it the weights tilt, by just enough that
# $\sum_i w_i x_i = x$: the weighted sample has its centre at the query. That is what makes the fit exact when
# the truth is a line. Positive weights could never centre the sample beyond its longest flipper, and straight
# ones reach zero well before that. A negative weight says: *be less like this short-flippered bird*.
#
# ## From means to Fréchet means
#
# A weighted mean is the point that minimises a weighted sum of squared distances:
#
# $$\hat m(x) = \underset{\omega}{\operatorname{argmin}} \sum_i w_i(x)\, d^2(Y_i, \omega).$$
#
# Nothing here adds or scales a response. Keep the weights, put in any distance $d$, and this is global
# Fréchet regression (Petersen and Müller 2019). Take a simulated wind that veers through north, from 320°
# to 40°.

# %% Simulated bearings through the day, with the straight line and the fit on the circle
rng = np.random.default_rng(0)
hour = np.linspace(0, 8, 60)
bearing = (320 + 10 * hour + rng.normal(0, 8, 60)) % 360
vectors = np.column_stack([np.cos(np.radians(bearing)), np.sin(np.radians(bearing))])

line = fr.FrechetOLS(bearing, hour).fit()
circle = fr.FrechetOLS(vectors, hour, space="sphere").fit()


def degrees(vectors):
    return np.degrees(np.arctan2(vectors[:, 1], vectors[:, 0])) % 360


print("at 1, 4 and 7 hours, truth: 330, 0, 30")
print("line:  ", line.predict([1, 4, 7])[:, 0].round())
print("circle:", degrees(circle.predict([1, 4, 7])).round())

figure, ax = plt.subplots(figsize=(6, 3.4), layout="constrained")
ax.plot(hour, bearing, ".", color="grey", label="observed")
ax.plot(hour, line.fittedvalues, "--", label="distance along the line")
ax.plot(hour, degrees(circle.fittedvalues), "_", mew=2, label="distance round the circle")
ax.set(xlabel="hour", ylabel="bearing (degrees)")
ax.legend()
plt.show()

# %% [markdown]
# Least squares believes that 359° is far from 1°, and predicts a south wind at the hour when it blows from
# the north. The same weights with the right distance are within a few degrees throughout.
#
# ## What negative weights cost
#
# They can push an average out of the space. Take twice a narrow distribution less a wide one:

# %%
narrow, wide = np.array([-1, 0, 1]), np.array([-3, 0, 3])
print("average of the quantiles:", 2 * narrow - wide)
print("Fréchet mean:            ", fr.Wasserstein().mean([narrow, wide], weights=[2, -1]).round(6) + 0)

# %% [markdown]
# The average decreases, so it is the quantile function of nothing. The Fréchet mean searches among
# distributions only, and returns the nearest: all the mass at 0. Every space needs such a step, or a solver
# that is safe with signed weights.
#
# ## Exercises
#
# **1.** For which flipper lengths is no weight negative?

# %%
ends = x.mean() - x.var() / (np.array([x.max(), x.min()]) - x.mean())
print(ends.round(1), np.allclose(results.frechet_weights(ends).min(axis=1), 0))

# %% [markdown]
# The first weight to reach zero belongs to the most extreme bird on the other side, which gives 194.4 to
# 207.7 mm. Negative weights are the rule, not a sign of extrapolation.
#
# **2.** Local regression changes only the weights. Do those at 225 mm still centre the sample there, and how
# much do birds under 200 mm count?

# %%
local = fr.FrechetLocal(y, x, bandwidth=5).fit().frechet_weights([225])[0]
for name, row in {"global": weights, "local": local}.items():
    print(f"{name}: centre {row @ x:.1f}, absolute weight under 200 mm {np.abs(row[x < 200]).sum():.3f}")

# %% [markdown]
# Both centre it exactly, but the local fit ignores distant birds. It trades precision for freedom from the
# line.
