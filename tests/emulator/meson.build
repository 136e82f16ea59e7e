# SPDX-License-Identifier: MIT
test('engine', executable('engine_test', 'engine_test.cpp', dependencies: test_support_dep,
                          override_options: test_options),
     env: test_env, protocol: 'gtest', suite: 'sanitize', timeout: 300)

test('engine-corpus', executable('corpus_test', 'corpus_test.cpp', dependencies: test_support_dep,
                                 override_options: test_options),
     env: test_env, protocol: 'gtest', timeout: 300)

test('corruption', executable('corruption_test', 'corruption_test.cpp',
                              dependencies: test_support_dep, override_options: test_options),
     env: test_env, protocol: 'gtest', suite: 'sanitize', timeout: 300)
