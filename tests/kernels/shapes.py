from pylod._kernels.shapes import Shape


def shape_of(n_levels, latent_shape, product_prior):
    prior = "product_prior" if product_prior else "free_prior"
    return Shape(
        n_levels, latent_shape, [(prior, (), 0, ()), ("free_tables", range(len(n_levels)), 0, ())]
    )
