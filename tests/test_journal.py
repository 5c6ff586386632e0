import json
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robotrl import InputError
from robotrl.store.journal import Journal, read_lines

VALUES = st.one_of(st.text(), st.floats(allow_nan=False, allow_infinity=False), st.none())


@given(st.lists(st.dictionaries(st.text(), VALUES, max_size=3), max_size=5), st.floats(0, 1))
def test_a_cut_at_any_byte_loses_only_the_torn_record(records, share):
    with tempfile.TemporaryDirectory() as folder:
        path, ends = Path(folder) / "journal.jsonl", []
        with closing(Journal(path)) as journal:
            for record in records:
                journal.append(record)
                ends.append(path.stat().st_size)
        cut = round(share * path.stat().st_size)
        path.write_bytes(path.read_bytes()[:cut])
        with closing(Journal(path)) as journal:
            journal.append({"next": 1})
        kept = [record for record, end in zip(records, ends, strict=True) if end <= cut]
        assert [json.loads(line) for _, line in read_lines(path)] == [*kept, {"next": 1}]


def test_there_is_one_writer_at_a_time():
    with closing(Journal(Path("j"))), pytest.raises(InputError, match="another process"):
        Journal(Path("j"))
    Journal(Path("j")).close()
