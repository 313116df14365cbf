"""How far a simulation has got through its protocol, whichever engine runs it."""

from abc import ABC, abstractmethod

from mdflow.core.protocol import Protocol, Stage


class Staged(ABC):
    _protocol: Protocol

    @property
    @abstractmethod
    def _stages_begun(self) -> int: ...

    @property
    @abstractmethod
    def _steps_in_stage(self) -> int: ...

    @property
    def stage_index(self) -> int:
        return max(self._stages_begun - 1, 0)

    @property
    def steps_done(self) -> int:
        earlier = self._protocol.stages[: self.stage_index]
        return sum(stage.steps for stage in earlier) + self._steps_in_stage

    @property
    def finished(self) -> bool:
        return self._stages_begun == len(self._protocol.stages) and self._stage_is_over

    @property
    def _stage(self) -> Stage:
        return self._protocol.stages[self.stage_index]

    @property
    def _stage_is_over(self) -> bool:
        return not self._stages_begun or self._steps_in_stage >= self._stage.steps
