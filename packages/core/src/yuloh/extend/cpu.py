"""Write kernels for the CPU: vector code through LLVM, run as tasks on yuloh's threads.

Importing this loads llvmlite, so do it in the function that `register_kernel` is given.

Examples:
    >>> import numpy as np
    >>> from yuloh.extend import cpu
    >>> def write(task):
    ...     result, table, indices = task.arrays(3)
    ...     [length] = task.numbers(1)
    ...     index = task.checked(indices.word(task.index), length)
    ...     result.moved(task.index, 8).store(table.word(index))
    >>> table, result = np.array([5, 6, 7]), cpu.empty((2,), np.dtype("int64"))
    >>> cpu.Kernel(write).launch([result, table, np.array([2, 0])], [3], tasks=2, work=2)
    >>> result.tolist()
    [7, 5]
"""

from yuloh._backends.cpu.ir import I32, I64, Function, Type, Value, Variable
from yuloh._backends.cpu.tasks import Kernel, Task, empty

__all__ = ["I32", "I64", "Function", "Kernel", "Task", "Type", "Value", "Variable", "empty"]
