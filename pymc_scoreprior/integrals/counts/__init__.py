"""Power sums of integer-valued distributions, at a cost that does not depend on the mean.

Value and gradient have a relative error below 1e-6 for ``gamma`` up to 2. A result near zero has an
absolute error near 1e-15 instead, or 1e-9 for a derivative in ``log(alpha)`` from a table.
"""
