"""The tuner's parts. `tilewright.tune` puts them together, and takes your own in place of any."""

from tilewright.database.records import Key, Record, RecordStore
from tilewright.database.sqlite import Database
from tilewright.tuning.context import MeasureCandidate, Postproc, TuneContext
from tilewright.tuning.measure.cluster import RayCluster
from tilewright.tuning.measure.local import LocalBuilder, LocalRunner
from tilewright.tuning.measure.protocols import (
    OUT_OF_TIME,
    Builder,
    BuilderInput,
    BuilderResult,
    Runner,
    RunnerInput,
    RunnerResult,
)
from tilewright.tuning.progress import ExpectedGain, RoundRobin, TaskProgress, TaskScheduler, TuneResult
from tilewright.tuning.search.cost_model import CostModel, RandomModel, XGBModel
from tilewright.tuning.search.evolution import EvolutionarySearch
from tilewright.tuning.search.mutators import (
    MutateCategorical,
    MutateComputeLocation,
    MutateTileSize,
    Mutator,
)
from tilewright.tuning.search.strategy import ReplayTrace, SearchStrategy
from tilewright.tuning.space.around_default import WithDefaultRules
from tilewright.tuning.space.generators import PostOrderApply, ScheduleFn, ScheduleRule, SpaceGenerator
from tilewright.tuning.space.gpu import GpuSpace
from tilewright.tuning.space.marks import ApplyMarks, ParallelizeVectorizeUnroll
from tilewright.tuning.space.multi_level_tiling import MultiLevelTiling
from tilewright.tuning.space.rejections import FitRegisters, LimitCodeSize, LimitRecomputation
from tilewright.tuning.space.rules import AddRFactor, AutoInline, RandomComputeLocation, SpatialTiling
from tilewright.tuning.tasks import ArgInfo, Task, extract_tasks

__all__ = [
    "OUT_OF_TIME",
    "AddRFactor",
    "ApplyMarks",
    "ArgInfo",
    "AutoInline",
    "Builder",
    "BuilderInput",
    "BuilderResult",
    "CostModel",
    "Database",
    "EvolutionarySearch",
    "ExpectedGain",
    "FitRegisters",
    "GpuSpace",
    "Key",
    "LimitCodeSize",
    "LimitRecomputation",
    "LocalBuilder",
    "LocalRunner",
    "MeasureCandidate",
    "MultiLevelTiling",
    "MutateCategorical",
    "MutateComputeLocation",
    "MutateTileSize",
    "Mutator",
    "ParallelizeVectorizeUnroll",
    "PostOrderApply",
    "Postproc",
    "RandomComputeLocation",
    "RandomModel",
    "RayCluster",
    "Record",
    "RecordStore",
    "ReplayTrace",
    "RoundRobin",
    "Runner",
    "RunnerInput",
    "RunnerResult",
    "ScheduleFn",
    "ScheduleRule",
    "SearchStrategy",
    "SpaceGenerator",
    "SpatialTiling",
    "Task",
    "TaskProgress",
    "TaskScheduler",
    "TuneContext",
    "TuneResult",
    "WithDefaultRules",
    "XGBModel",
    "extract_tasks",
]
