/* Elementary functions that give the same bits on every CPU, as libm's do not. They use only
 * operations that IEEE 754 defines exactly, and are within two units in the last place. */
#pragma once

double exact_exp(double x);
/* -infinity at 0, and NaN below it. */
double exact_log(double x);
/* For a base that is not negative; any other gives NaN, unless the exponent is 0 or 1. */
double exact_pow(double base, double exponent);
/* For |angle| up to 2^45; any other gives NaN. */
void exact_sin_cos(double angle, double *sine, double *cosine);
