# %% [markdown]
# # 8. The paper's estimators
#
# Mansouri, Benkabou and Benabdeslem ("Fréchet regression with implicit denoising and multicollinearity
# reduction") add a term to the Fréchet weights, so that they use the relation between predictors and
# responses. What does the result estimate, and when should you use it?

# %%
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import frechetreg as fr

rng = np.random.default_rng(0)

# %% [markdown]
# ## Three weight rules
#
# A tilde means centred, $\Sigma$ is the predictors' covariance, and $C$ their cross-covariance with the
# response.
#
# | `method` | Paper | Weight of row $i$ at $x$ |
# |---|---|---|
# | `"global"` | $\hat m$ | $1 + \tilde x_i^\top \Sigma^{-1} (x - \bar x)$ |
# | `"multilabel"` | $\hat\zeta$ | the same $+\ \tilde x_i^\top \Theta \tilde y_i$; $\Theta$ inverts $C$ |
# | `"denoised"` | $\hat\Lambda$ | the same, with $\Theta$'s singular values below $\tau$ dropped |
#
# This is our reading. The paper prints $x_i$ where the query $x$ belongs, which would make the fit one
# constant, and it inverts a $C$ that need not be square, for which we take the transposed pseudo-inverse.
#
# ## What they estimate
#
# The new term does not involve $x$, and its average over the rows is
# $\operatorname{tr}(\Theta C^\top) = r$, the number of directions retained. So the weights average $1 + r$
# in place of 1, while the part that moves with $x$ is as before. In a Euclidean space, **every slope is
# divided by $1 + r$**. Take true slopes of 3 and 1:

# %%
x = rng.standard_normal((100_000, 2))
y = x * [3, 1] + rng.standard_normal(x.shape)
model = fr.FrechetOLS(y, x)
fits = {
    "global": model.fit(),
    "multilabel": model.fit("multilabel"),
    "denoised": model.fit("denoised", tau=0.5),
}
for name, fit in fits.items():
    r = 0 if name == "global" else fit.theta.rank
    print(f"{name:10}  r = {r}  slopes {np.diag(fit.params[1:]).round(2)}")

# %% The three fitted lines over the data; only the global one follows it
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.plot(x[:400, 0], y[:400, 0], ".", color="0.75", ms=4)
for (name, fit), style in zip(fits.items(), ["-", "--", ":"], strict=True):
    ax.plot([-3, 3], fit.predict([[-3, 0], [3, 0]])[:, 0], style, lw=2, label=name)
ax.set(xlabel="first predictor", ylabel="first response")
ax.legend()
plt.show()

# %% [markdown]
# With 100,000 rows this is no sampling error. Both estimators converge here, and
# [vignette 6](06_sandwich.md) confirms the rate and the normal limit of $\hat\zeta$. That is what the
# paper's lemmas claim. But the limit is not the conditional mean.
#
# ## The paper's simulation
#
# Its section 3.1 draws five correlated normal predictors, and five responses with mean $1 + 0.5x$. It does
# not say whether $x$ is summed there, which gives $C$ rank 1, or taken entry by entry, which gives it full
# rank, so we run both. Nor does it give $n$ or $\tau$: we drop one singular value. The score is the squared
# distance to the true mean at new points, as a median of 30 runs.


# %%
def experiment(n, reading):
    mixing, noise = rng.standard_normal((2, 5, 5))
    x = [0, 1, -1, 2, 0] + rng.standard_normal((n + 100, 5)) @ mixing
    signal = x.sum(axis=1, keepdims=True) if reading == "summed" else x
    mean = 1 + 0.5 * signal + np.zeros(5)
    y = mean + rng.normal(0, 0.1**0.5, signal.shape) + rng.standard_normal(x.shape) @ noise
    model = fr.FrechetOLS(y[:n], x[:n])
    plain = model.fit()
    rivals = {
        "global": plain,
        "multilabel": model.fit("multilabel"),
        "denoised": model.fit("denoised", tau=plain.theta.singular_values[:2].mean()),
        "regularized": model.fit_regularized(),
    }
    return {name: np.sum((fit.predict(x[n:]) - mean[n:]) ** 2) / 100 for name, fit in rivals.items()}


with warnings.catch_warnings():
    warnings.filterwarnings("ignore", "Θ retains")  # Exercise 2 is about this warning.
    scores = {
        (reading, n): pd.DataFrame(experiment(n, reading) for _ in range(30)).median()
        for reading in ("summed", "entrywise")
        for n in (50, 1000)
    }
print(pd.DataFrame(scores).T.round(2))

# %% [markdown]
# Twenty times the rows cut the global fit's error more than twentyfold. The paper's estimators are worse at
# both sizes and under both readings, because their error is mostly bias. The paper's aim is sound, though:
# with 50 rows, filtering the cross-covariance as `fit_regularized()` does beats the global fit, most of all
# where $C$ has low rank.
#
# ## Why might the paper find otherwise?
#
# The paper prefers its estimators because their losses stay near zero, while the global fit's spread far
# below it. It does not define the loss, and no squared error can be negative. One quantity that can be is
# the minimised objective itself, $\sum_i w_i(x)\, d^2(Y_i, \hat\omega)$, because weights are signed. Here
# it is for the global fit above, which is all but exact everywhere:

# %%
exact = fits["global"]
queries = np.array([[0, 0], [1, 0], [2, 0]])
squares = np.sum((y - exact.predict(queries)[:, None]) ** 2, axis=2)
print("objective:", np.sum(exact.frechet_weights(queries) * squares, axis=1).round(1))

# %% [markdown]
# It falls from 12 to −24 as the query moves out, though the fit is just as good there. So the objective's
# distance from zero says nothing about accuracy. We cannot tell whether this is what the paper plots.
#
# ## What to use
#
# | For | Use |
# |---|---|
# | the conditional mean, with errors and tests | `fit()` |
# | prediction from noisy or collinear predictors, which is the paper's aim | `fit_regularized()` |
# | studying or reproducing the paper | `fit("multilabel")` and `fit("denoised", tau=...)` |
#
# `fit_regularized()` keeps the paper's idea, a filter on the cross-covariance inside the weights.
#
# ## Exercises
#
# **1.** Let cross-validation choose $\tau$ for the penguins. How many directions does it keep?

# %%
bills = fr.frechet_ols("bill_length_mm + bill_depth_mm ~ species + sex", fr.datasets.load_penguins())
print(bills.fit("denoised").theta.cv_errors.round(1).to_string())

# %% [markdown]
# None. Each direction kept flattens the fit further, so the best $\hat\Lambda$ is $\hat m$.
#
# **2.** Let the second response be pure noise, so that the true $C$ has rank 1. Does $\hat\zeta$ settle
# down as $n$ grows?

# %%
for n in (100, 10_000):
    centres = []
    for _ in range(50):
        x = rng.standard_normal((n, 2))
        model = fr.FrechetOLS(x * [3, 0] + rng.standard_normal((n, 2)), x)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Θ retains")
            centres.append([model.fit(method).predict([[0, 0]])[0, 1] for method in ("global", "multilabel")])
    print(f"n = {n}: median error of global, multilabel:", np.median(np.abs(centres), axis=0).round(3))
_ = model.fit("multilabel")

# %% [markdown]
# No. The truth is 0, and the global fit closes in on it with more rows; $\hat\zeta$ does not. Θ divides by
# a singular value that is itself noise, so it magnifies the sampling error as fast as $n$ shrinks it. The
# paper's lemmas assume an invertible $C$, so they do not cover this case, and the fit warns you.
