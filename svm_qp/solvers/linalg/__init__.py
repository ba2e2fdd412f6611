"""The linear algebra of the finish and the native solver.

Every method there has to solve the KKT equations of its free rows F, which `kkt.py` writes out. Eliminating w leaves
a matrix with a row for each free row ("by rows"). Eliminating alpha leaves one with a row for each feature ("by
columns"). There are two solvers, because there are two needs that one factorisation cannot meet:

    kkt.py         One F, which may be singular, to full accuracy. It reveals the rank, and such a factorisation
                   cannot be updated. NumPy only, so that the finish needs no compiled code.
    newton.py      A long run of F that differ little, each made definite by a ridge. It updates a factor, or
                   uses conjugate gradients. Compiled, and for explicit features only.

They are built from these parts:

    bordering.py   updates a factorisation by rows; the kernel solver's pivoting uses it too
    updating.py    updates a factorisation by columns
    cholesky.py    the factorisation itself
    rows.py        products with chosen rows of the data, whose compiled loops are in `compiled.row_products`
"""
