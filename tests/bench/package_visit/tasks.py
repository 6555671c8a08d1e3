import numpy as np
import sympy


def compute() -> str:
    solution = np.linalg.solve([[3.0, 1.0], [1.0, 2.0]], [9.0, 8.0])
    x = sympy.Symbol("x")
    return f"{solution.round(6).tolist()} {sympy.diff(x * sympy.sin(x))}"
