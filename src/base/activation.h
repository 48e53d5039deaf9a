/* The nonlinearities that a graph can name and that kernels compute. */
#pragma once

typedef enum activation {
    ACTIVATION_NONE,
    ACTIVATION_RELU,
    ACTIVATION_GELU,      /* with erf */
    ACTIVATION_GELU_TANH, /* the approximation */
    ACTIVATION_SILU,
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
    ACTIVATION_SOFTPLUS,
    ACTIVATION_RELU_SQUARED,
    ACTIVATION_QUICK_GELU, /* x · sigmoid(1.702 x) */
    ACTIVATIONS
} activation;
