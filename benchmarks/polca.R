# Times poLCA's EM on codes.txt. Arguments: classes, plain steps (0: 20 starts to convergence), tol.
suppressMessages(library(poLCA))
arguments <- as.numeric(commandArgs(trailingOnly = TRUE))
n_classes <- arguments[1]
n_steps <- arguments[2]

answers <- read.table("codes.txt", na.strings = "0")
items <- as.formula(paste0("cbind(", paste(names(answers), collapse = ","), ") ~ 1"))
stacked <- as.matrix(read.table("start.txt"))
start <- lapply(seq_along(answers), function(i) stacked[(i - 1) * n_classes + 1:n_classes, ])
settings <- if (n_steps > 0) {
  list(maxiter = n_steps, tol = -Inf, probs.start = start)
} else {
  list(maxiter = 5000, tol = arguments[3], nrep = 20)
}

# The table of fitted cells begins with poLCA.compress: leave there, with the log-likelihood.
leave <- quote(invokeRestart("fitted", dynGet("ret")$llik))
invisible(capture.output(suppressMessages(
  trace("poLCA.compress", leave, print = FALSE, where = asNamespace("poLCA"))
)))

seconds <- c()
while (sum(seconds) < 6) {
  set.seed(1)
  seconds <- c(seconds, system.time(total <- withRestarts(
    do.call(poLCA, c(list(items, answers, n_classes, na.rm = FALSE, calc.se = FALSE, verbose = FALSE), settings)),
    fitted = identity
  ))[["elapsed"]])
}
cat(median(seconds), sprintf("%.10f", total), "\n")
