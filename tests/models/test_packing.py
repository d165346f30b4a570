from workbench.models.recording.packing import packed, unpacked

WITH_ZLIB = "OBGrVkrOzytJzStRslKIjq0FACt8BUo="


def test_a_reply_comes_back_as_it_was_however_it_was_packed():
    assert unpacked(packed(b"\xff{}" * 9)) == b"\xff{}" * 9
    assert unpacked(WITH_ZLIB) == b'{"content": []}'
