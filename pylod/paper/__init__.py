"""The experiments of Terazono's "A latent-observed dissimilarity measure", and its claims."""
