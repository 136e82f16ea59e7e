# SPDX-License-Identifier: MIT
test('format', executable('format_test', 'format_test.cpp', dependencies: test_support_dep,
                       override_options: test_options),
     env: test_env, protocol: 'gtest')
