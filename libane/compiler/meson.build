# SPDX-License-Identifier: MIT
compiler_sources = files(
  'evaluate.cpp',
  'graph.cpp',
)

compiler_lib = static_library('ane-compiler', compiler_sources, dependencies: format_dep, pic: true,
                              gnu_symbol_visibility: 'inlineshidden')
compiler_dep = declare_dependency(link_with: compiler_lib, dependencies: format_dep)
