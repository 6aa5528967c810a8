"""Union-find over numbers. The lowest of a set is its root."""


class DisjointSets:
    def __init__(self) -> None:
        self._parents: dict[int, int] = {}

    def root(self, member: int) -> int:
        while (parent := self._parents.get(member, member)) != member:
            self._parents[member] = member = self._parents.get(parent, parent)
        return member

    def are_joined(self, one: int, other: int) -> bool:
        return self.root(one) == self.root(other)

    def join(self, one: int, other: int) -> bool:
        """Whether they were apart."""
        one, other = self.root(one), self.root(other)
        if one != other:
            self._parents[max(one, other)] = min(one, other)
        return one != other
