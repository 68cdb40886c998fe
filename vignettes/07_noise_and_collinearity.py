# %% [markdown]
# # 7. Noise and collinearity
#
# Can a near-infrared spectrum tell how much water, fat and protein a sample of meat holds? The data,
# recorded on a Tecator Infratec Food and Feed Analyzer, has 100 absorbances for each sample. We train on
# the first 129 samples and test on the other 86.

# %% Thirty absorbance spectra, which are nearly parallel
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import frechetreg as fr

meat = fr.datasets.load_tecator()
train, test = meat[:129], meat[129:]

figure, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.plot(np.linspace(850, 1050, 100), train.filter(like="x_")[:30].T, color="#0072B2", lw=0.6)
ax.set(xlabel="wavelength (nm)", ylabel="absorbance")
plt.show()

# %% [markdown]
# ## The plain fit learns the noise


# %%
def score(results):
    distances = results.space.distance(results.predict(test), test[["water", "fat", "protein"]])
    return {"training": results.ssr / results.nobs, "test": np.mean(distances**2)}


model = fr.frechet_ols("water + fat + protein ~ .", train)
plain = model.fit()
print(pd.Series(score(plain)).round(1).to_dict(), f"condition number {plain.condition_number:.0e}")

# %% [markdown]
# The mean squared error is 0.4 in training and 103.5 on new samples. The spectra are nearly copies of one
# curve, so least squares leans on tiny differences between neighbouring wavelengths, and most of those are
# noise.
#
# ## Reading Θ
#
# The cross-covariance of predictors and responses has a singular value decomposition,
# $C = U \operatorname{diag}(\sigma) V^\top$. Each *direction* pairs a mix of predictors with a mix of
# responses, and $\sigma$ is their covariance. Θ inverts $C$, so its singular values are $1/\sigma$: **the
# strongest direction has the smallest**.

# %% The three singular values of Θ, with a threshold that drops the smallest
thresholded = model.fit(tau=1)
print(thresholded.theta.table.to_string(float_format="{:.3g}".format))
thresholded.plot_theta()
plt.show()

# %% [markdown]
# One direction dominates, with σ = 40.8 against 0.5. The p-values count directions, and find all three: the
# others are weak but real. The paper's threshold keeps $1/\sigma \ge \tau$, so the first thing that it
# drops is the strongest direction. In a global fit this table is only a diagnostic; `method="denoised"`
# puts Θ in the weights.
#
# ## Shrink the weak directions
#
# `fit_regularized()` filters from the other end. It damps the predictors' small principal components, drops
# weak directions of the cross-covariance, and averages such filters by their cross-validated error.

# %%
shrunken = model.fit_regularized()
fits = {
    "plain": plain,
    "denoised, τ = 1": model.fit("denoised", tau=1),
    "regularized": shrunken,
    "ridge": model.fit_regularized("ridge"),
    "principal components": model.fit_regularized("pcr"),
}
print(pd.DataFrame({name: score(fit) for name, fit in fits.items()}).T.round(1))

# %% [markdown]
# Shrinkage fits the training samples worse and new ones about seven times better. The three shrunken fits are
# close to one another. Thresholding Θ does not help. What did the default keep?

# %% Strengths of the directions, and the shares kept of directions and of principal components
components = shrunken.theta.components["share"].sum()
print(f"{shrunken.theta.effective_rank:.1f} directions, {components:.0f} components")
shrunken.plot_theta()
plt.show()

# %% Cross-validated error against the penalty and against the rank
shrunken.plot_cv()
plt.show()

# %% [markdown]
# All three directions, but under a quarter of the 100 components. The error is a valley in the penalty
# `alpha`, with noise on its left and bias on its right.
#
# A shrunken fit is biased, so it has no standard errors or tests. It does have prediction regions:

# %%
prediction = shrunken.get_prediction(test)
radii = prediction.prediction_radius(alpha=0.1)
misses = shrunken.space.distance(prediction.predicted_mean, test[["water", "fat", "protein"]])
print(f"median radius {np.median(radii):.1f}, holding {np.mean(misses <= radii):.0%} of the test samples")

# %% [markdown]
# The balls were meant to hold 90% of new samples, and come close.
#
# ## Exercises
#
# **1.** Cutting the rank did nothing for the meat. Simulate ten responses that depend on 30 predictors
# through one direction. Does it help there?

# %%
rng = np.random.default_rng(0)
errors = []
for _ in range(10):
    slopes = np.outer(rng.standard_normal(30), rng.standard_normal(10)) / np.sqrt(30)
    x, new = rng.standard_normal((2, 100, 30))
    simulated = fr.FrechetOLS(x @ slopes + rng.standard_normal((100, 10)), x)
    rivals = {"plain": simulated.fit(), "ridge": simulated.fit_regularized("ridge")}
    rivals["regularized"] = simulated.fit_regularized()
    errors.append({name: np.mean((fit.predict(new) - new @ slopes) ** 2) for name, fit in rivals.items()})
print(pd.DataFrame(errors).mean().round(2).to_dict())

# %% [markdown]
# Yes: its error is a quarter of ridge's. Ridge shrinks each response alone, where one shared direction can be
# learned from all ten.
#
# **2.** Shrinkage keeps every predictor. FRiSO selects: it shares a budget among the terms, and those that
# get none are out. Add two columns of noise to the flight delays. In what order do the terms enter?

# %% Each term's share of FRiSO's budget, and the objective, as the budget grows
days = fr.datasets.load_flight_delays().assign(noise_1=rng.normal(size=364), noise_2=rng.normal(size=364))
formula = 'cols("q_*") ~ np.log1p(precip) + visibility + season + weekend + noise_1 + noise_2'
path = fr.frechet_ols(formula, days, space="wasserstein").friso_path(np.geomspace(0.1, 100, 13))
first_budget = (path.allowances > 0).idxmax()
print(first_budget.sort_values(kind="stable").round(1).to_string())
path.plot()
plt.show()

# %% [markdown]
# Rain first, then visibility, season and weekend. The noise comes last, when the objective has all but
# stopped falling. A large enough budget lets everything in, so use `stability_selection()` to draw the
# line.
