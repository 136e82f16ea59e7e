# SPDX-License-Identifier: MIT
json_dep = dependency('jsoncpp', include_type: 'system')
subdir('fw')

ane_tool = executable('ane',
  files(
    'arguments.cpp',
    'commands.cpp',
    'coredump.cpp',
    'describe.cpp',
    'help.cpp',
    'info.cpp',
    'main.cpp',
    'output_files.cpp',
    'port_files.cpp',
    'report.cpp',
    'run.cpp',
  ),
  cpp_args: version_define,
  dependencies: [runtime_dep, json_dep, lab_dep],
  install: true,
)
