# SPDX-License-Identifier: MIT
test('isa', executable('isa_test', 'isa_test.cpp', dependencies: test_support_dep,
                       override_options: test_options),
     env: test_env, protocol: 'gtest')
