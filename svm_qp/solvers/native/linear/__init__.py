"""The native solver for explicit features: an augmented Lagrangian, minimised by semismooth Newton steps.

    augmented_lagrangian.py   the method: the outer loop on the multipliers, and the inner Newton loop
    iterate.py                its state, and the screening of rows
    starts.py                 the first iterate: a warm start, coordinate ascent, a subsample, or zero
    coordinate_ascent.py      the start for wide, sparse data

Newton's equations are solved in `solvers.linalg.newton`. The loops are `compiled.working_rows` and
`compiled.row_products`.
"""
