from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from treesmith.runtime.lazy import cached_property


def test_one_objects_attribute_does_not_wait_for_anothers():
    both_inside = Barrier(2, timeout=10)

    class Slow:
        @cached_property
        def turn(self):
            return both_inside.wait()

    objects = [Slow(), Slow()]
    with ThreadPoolExecutor(2) as pool:
        turns = list(pool.map(lambda slow: slow.turn, objects))
    assert sorted(turns) == [0, 1] and [slow.turn for slow in objects] == turns
