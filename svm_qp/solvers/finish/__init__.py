"""The finish: from any solver's approximate answer to the exact support and near machine precision.

    driver.py         chooses the search that suits the penalty on w, and has the checker judge its result
    active_set.py     solves the KKT equations on a guess of the free rows, and tests the guess
    proximal.py       the search under 1/2 |w|^2: the proximal point method supplies the guesses
    crossover.py      the search under |w|_1: the simplex method moves to a vertex
    rescaling.py      the search for the robust margin: a root along the plain soft margin's path
    refinement.py     the search in double-double arithmetic, where rounding hides the free rows

The checker searches for nothing, so whatever it needs is proposed here too:

    repair.py         `judge`: completes a candidate, moves it to feasibility, and hands it to the checker
    recovery.py       a missing w, or missing multipliers
    intercepts.py     a missing b
    infeasibility.py  a witness that the hard rows contradict each other

The notation is that of `formulations.standard_form.form`. A row is free if 0 < alpha_i < u_i.
"""
