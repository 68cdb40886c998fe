# Time one job in an installed R package, for speed.py: Rscript peers.R JOB INPUT.json OUTPUT.json
# Each job prepares its input and returns the call to time, which gives the answer to compare.

wri_fit <- function(predictors, data) {
  WRI::wass_regress(reformulate(names(predictors)), predictors, "quantile", data$y, data$grid)
}

jobs <- list(
  wasserstein = function(data) {
    function() fastfrechet::frechetreg_univar2wass(data$x, data$y, lower = 0)$Qhat
  },
  friso = function(data) {
    function() t(fastfrechet::FRiSO_univar2wass(data$x, data$y, lower = 0, tauseq = data$budgets))
  },
  summary = function(data) {
    predictors <- as.data.frame(data$x)
    function() summary(wri_fit(predictors, data))$r.square
  },
  bands = function(data) {
    predictors <- as.data.frame(data$x)
    new <- as.data.frame(data$new)
    function() {
      band <- WRI::confidenceBands(wri_fit(predictors, data), new, type = "quantile", figure = FALSE)
      band$quan_list$Q_ux - band$quan_list$Q_lx
    }
  },
  log_cholesky = function(data) {
    matrices <- aperm(data$y, c(2, 3, 1))
    options <- list(metric = "log_cholesky")
    function() frechet::GloCovReg(data$x, M = matrices, xout = data$new, optns = options)$Mout
  },
  sphere = function(data) {
    function() frechet::GloSpheReg(data$x, data$y, data$new)$yout
  },
  local = function(data) {
    options <- list(qSup = data$grid)
    function() frechet::LocDenReg(data$x, qin = data$y, xout = data$new, optns = options)$qout
  }
)

arguments <- commandArgs(trailingOnly = TRUE)
data <- jsonlite::fromJSON(arguments[2])
run <- jobs[[arguments[1]]](data)
set.seed(0)
seconds <- numeric()
while (length(seconds) < data$least_repeats || sum(seconds[-1]) < data$least_seconds) {
  start <- Sys.time()
  answer <- run()
  seconds <- c(seconds, as.numeric(Sys.time() - start, units = "secs"))
  if (sum(seconds) > data$most_seconds) break
}
jsonlite::write_json(list(seconds = median(seconds), answer = answer), arguments[3], digits = NA)
