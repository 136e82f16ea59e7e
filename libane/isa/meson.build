# SPDX-License-Identifier: MIT
isa_sources = files(
  'access.cpp',
  'builder.cpp',
  'cost.cpp',
  'envelope.cpp',
  'operation.cpp',
  'print.cpp',
  'registers.cpp',
  'registers_h13.cpp',
  'registers_h14.cpp',
  'stream.cpp',
  'task.cpp',
  'tiling.cpp',
  'weights.cpp',
)

isa_lib = static_library('ane-isa', isa_sources, include_directories: root_inc,
                        dependencies: [fmt_dep], pic: true,
                        gnu_symbol_visibility: 'inlineshidden')
isa_dep = declare_dependency(link_with: isa_lib, include_directories: root_inc,
                            dependencies: [fmt_dep])
