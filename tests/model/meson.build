# SPDX-License-Identifier: MIT
test('model',
     executable('model_test', 'bench.cpp', 'jobs_test.cpp', 'programs_test.cpp', 'rules_test.cpp',
                dependencies: [soc_model_dep, test_support_dep], override_options: test_options),
     env: test_env, protocol: 'gtest')
