import re
from collections import Counter
from pathlib import Path

import askfirst


def test_no_two_classes_share_a_name():
    source = "\n".join(file.read_text(encoding="utf-8") for file in Path(askfirst.__file__).parent.rglob("*.py"))
    names = Counter(re.findall(r"^class _?(\w+)", source, re.MULTILINE))
    assert len(names) > 100
    assert [name for name, count in names.items() if count > 1] == []
