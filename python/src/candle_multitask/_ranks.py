"""Which share of the samples a process takes."""

import sys
from typing import Any

from . import _native
from ._arguments import whole_number
from ._loader_options import is_flag

Rank = tuple[int, int]

ALONE = (0, 1)


def chosen_rank(
    rank: bool | Rank | None, evaluation_rank: bool | Rank | None, is_held_out: bool
) -> Rank | None:
    """The rank that the options of a loader fix, or None if it takes that of the process."""
    given: Any = [each for each in (rank, evaluation_rank) if not (each is None or is_flag(each))]
    match given:
        case []:
            # Validating on one rank would otherwise score only a part.
            is_shared = rank or evaluation_rank or (rank is None and not is_held_out)
            return None if is_shared else ALONE
        case [[index, size]]:
            return whole_number("a rank", index), whole_number("the number of ranks", size)
        case [other]:
            raise TypeError(f"a rank must be (index, size), such as (0, 4), and not {other!r}")
        case _:
            raise TypeError("give the rank either as `rank` or as `evaluation_rank`")


def rank_of_process() -> Rank:
    """That of torch.distributed, which knows it where no variable does, or else the launcher's."""
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return _native.rank_of_launcher()
