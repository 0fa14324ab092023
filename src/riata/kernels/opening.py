"""The first steps of a least-squares path, on columns that fit in cache."""

from riata.arrays import Floats, Indices
from riata.kernels import blas
from riata.kernels.active_set import OUTLOOK, Quadratic, minimise
from riata.kernels.blas import TRANSPOSED
from riata.kernels.jit import kernel
from riata.kernels.penalty import LASSO, RIDGE


@kernel
def follow(
    columns: Floats,
    y: Floats,
    penalty: Floats,
    lambdas: Floats,
    most: int,
    quadratic: Quadratic,
    members: Indices,
    points: Floats,
    work: Floats,
) -> int:
    """Fills in `points` until `most` columns have entered. Returns how many, or 0 if `members` proved too short.

    `penalty` has a row of lasso weights, which it overwrites, and one of ridge weights. `work` has three long rows.
    """
    (p, n), hessian, size, entered = columns.shape, quadratic.hessian, 0, 0
    pulls, residual, gradient, lasso = work[0, :p], work[1, :n], work[2], penalty[0]
    blas.copy((n, y, 1, residual, 1))
    blas.gemv((TRANSPOSED, n, p, 1.0, columns, n, residual, 1, 0.0, pulls, 1))
    noise = 1e-14 * blas.dot((n, y, 1, y, 1)) ** 0.5
    for k in range(len(lambdas)):
        lam, x, is_solved = lambdas[k], points[k], False
        blas.copy((size, points[max(k - 1, 0)], 1, x, 1))
        while True:
            start = size
            for j in range(p):
                if abs(pulls[j]) > lam * lasso[j] + noise:
                    if size == len(members):
                        return 0
                    members[size], quadratic.terms[size, LASSO], quadratic.terms[size, RIDGE] = (
                        j,
                        lasso[j],
                        penalty[1, j],
                    )
                    lasso[j] = 1e300
                    for i in range(size + 1):
                        hessian[size, i] = hessian[i, size] = blas.dot((n, columns[j], 1, columns[members[i]], 1))
                    size += 1
            if is_solved and size == start:
                break
            for i in range(size):
                gradient[i] = quadratic.vectors[OUTLOOK, i] = -pulls[members[i]]
            minimise(quadratic, lam, 1.0, x[:size], gradient[:size], noise, True)
            blas.copy((n, y, 1, residual, 1))
            for i in range(size):
                blas.axpy((n, -x[i], columns[members[i]], 1, residual, 1))
            blas.gemv((TRANSPOSED, n, p, 1.0, columns, n, residual, 1, 0.0, pulls, 1))
            is_solved = True
        for i in range(size):
            is_new = x[i] != 0
            for earlier in range(k):
                is_new &= points[earlier, i] == 0
            entered += is_new
        if entered >= most:
            return k + 1
    return len(lambdas)
