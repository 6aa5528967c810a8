from shardwright.core.mends import mends_for as mends_for
from shardwright.core.mends import without_hint as without_hint
