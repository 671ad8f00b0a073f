import unittest

from throttle import Bucket


class BucketTest(unittest.TestCase):
    def setUp(self):
        self.now = 0.0
        self.bucket = Bucket(rate=2, capacity=4, clock=lambda: self.now)

    def test_starts_full(self):
        self.assertTrue(self.bucket.take(4))
        self.assertFalse(self.bucket.take())

    def test_refills_with_time(self):
        self.bucket.take(4)
        self.now += 1
        self.assertTrue(self.bucket.take(2))
        self.assertFalse(self.bucket.take())

    def test_never_holds_more_than_its_capacity(self):
        self.now += 100
        self.assertFalse(self.bucket.take(5))
