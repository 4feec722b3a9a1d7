from feedline.reader.workers import ProcessPool


class Index:
    def __init__(self):
        self.samples = self.alias = [(f"{number}.jpg", number) for number in range(2000)]
        self.boxes = [(number, []) for number in range(2000)]
        self.name = "train"

    def look_and_spoil(self):
        seen = self.samples[0], len(self.alias), self.boxes[0][1].copy(), self.name
        kept = id(self.samples[1]) if self.samples is self.alias else None
        self.samples.pop(0)
        self.boxes[0][1].append("worker")
        globals().setdefault("held", []).append(self)  # so that no id is used twice
        return seen, kept


def test_an_unchanged_list_is_not_unpickled_again_yet_each_copy_is_new():
    index = Index()
    with ProcessPool(abs, 1, "index") as pool:

        def look():
            pool.load(index.look_and_spoil)
            return pool.result(pool.submit(), 60)

        seen, kept = look()
        assert kept
        assert seen == (("0.jpg", 0), 2000, [], "train")
        index.name = "test"
        index.boxes[0][1].append("parent")
        assert look() == ((("0.jpg", 0), 2000, ["parent"], "test"), kept)
        index.samples[0] = "0.jpg", 0.0
        assert repr(look()[0][0]) == "('0.jpg', 0.0)"
        index.samples.append(("new.jpg", 1))
        assert look()[0][1] == 2001
