"""A schedule on a GPU for any loop function, from its access patterns and the chip alone.

products, convolutions     tiles in shared memory; tensor cores for half precision (products.py)
fused attention            a block for each tile of queries (attention.py)
reductions, softmax, norms a thread or a group of them for each row (reductions.py)
transposes                 a tile in shared memory (elementwise.py)
elementwise, copies        a thread for each vector (elementwise.py)
"""

from tilewright.dialects.loop.analysis import Block
from tilewright.schedule.gpu.attention import schedule_attention
from tilewright.schedule.gpu.elementwise import schedule_elementwise, schedule_in_order, schedule_transpose
from tilewright.schedule.gpu.products import schedule_product
from tilewright.schedule.gpu.reductions import schedule_reductions
from tilewright.schedule.model import Model
from tilewright.schedule.rules import Rule
from tilewright.schedule.schedule import Schedule
from tilewright.targets.gpu import Gpu


def _leave_empty(sch: Schedule, function: str, _: Model, block: Block, gpu: Gpu) -> list[str]:
    return [block.name] if block.is_empty else []


RULES: list[Rule[Gpu]] = [
    _leave_empty,
    schedule_in_order,
    schedule_attention,
    schedule_product,
    schedule_reductions,
    schedule_transpose,
    schedule_elementwise,
]
