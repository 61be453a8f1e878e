// The functions that libm lacks, from their defining series. Slow, and accurate beyond a double.

#pragma once

namespace weft::reference {

long double bessel_i1e(long double x);
long double digamma(long double x);
long double erf_inv(long double x);
long double polygamma(long double order, long double x);
long double zeta(long double s, long double q);

}  // namespace weft::reference
