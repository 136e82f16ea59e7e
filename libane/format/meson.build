# SPDX-License-Identifier: MIT
format_sources = files(
  'anec.cpp',
  'foreign.cpp',
  'hwx_reader.cpp',
  'hwx_writer.cpp',
  'npy.cpp',
  'program.cpp',
  'shared_bytes.cpp',
)

format_lib = static_library('ane-format', format_sources, include_directories: root_inc,
                        dependencies: [isa_dep], pic: true,
                        gnu_symbol_visibility: 'inlineshidden')
format_dep = declare_dependency(link_with: format_lib, include_directories: root_inc,
                            dependencies: [isa_dep])
