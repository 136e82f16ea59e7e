# SPDX-License-Identifier: MIT
"""ane bench. Nothing here depends on how long a run takes."""

import unittest

from harness import ToolTest, sample

ADD = ("bench", sample("add.hwx"))


class Bench(ToolTest):
    def test_counts_and_order(self):
        report = self.report(*ADD, "--runs", "40", "--depth", "8", "-i", "a.npy", "b.npy")
        self.assertEqual(report["label"], "emulated")
        keys = ["min_ns", "p50_ns", "p90_ns", "p99_ns", "max_ns"]
        rows = [[report[row][key] for key in keys] for row in ("engine", "latency", "with_copies")]
        for times in rows + list(map(list, zip(*rows))):
            self.assertEqual(times, sorted(times))
            self.assertGreater(times[0], 0)
        throughput = report["throughput"]
        self.assertEqual((report["latency"]["runs"], throughput["jobs"], throughput["depth"]),
                         (40, 40, 8))
        self.assertAlmostEqual(throughput["jobs_per_second"] * throughput["elapsed_ns"] / 1e9, 40)
        self.assertLess(throughput["busy_ns"], throughput["elapsed_ns"])

    def test_percentiles_go_by_nearest_rank(self):
        two = self.report(*ADD, "-n", "2", "--depth", "512")["latency"]
        self.assertEqual([two["p50_ns"], two["p90_ns"], two["mean_ns"]],
                         [two["min_ns"], two["max_ns"], (two["min_ns"] + two["max_ns"]) // 2])

    def test_duration(self):
        report = self.report(*ADD, "--duration", "0.02")
        self.assertGreaterEqual(report["throughput"]["elapsed_ns"], 20e6)
        self.assertGreaterEqual(report["latency"]["runs"], 5)

    def test_text_is_labelled_and_safe(self):
        text = self.succeeds("bench", sample("hostile.hwx"), "-n", "1").stdout.decode()
        self.assertIn("The times are emulated", text)
        self.assertTrue(text.replace("\n", "").isprintable())

    def test_refusals(self):
        for option in ("--runs=0", "--depth=513", "--warmup=-1", "--duration=nan", "--runs=1e3",
                       "--duration=0"):
            self.fails(option.split("=")[0] + " is", *ADD, option, status=2)
        self.fails("not both", *ADD, "--runs=1", "--duration=1", status=2)
        self.fails("task 0", "bench", sample("unsized.hwx"))
        self.fails(["'add'", "'net'"], "bench", sample("two-procedures.hwx"))


if __name__ == "__main__":
    unittest.main()
