# SPDX-License-Identifier: MIT
test('model',
     executable('model_test', 'bench.cpp', 'jobs_test.cpp', 'rules_test.cpp',
                dependencies: [soc_model_dep, gtest_dep], override_options: test_options),
     protocol: 'gtest')
