# SPDX-License-Identifier: MIT
json_dep = dependency('jsoncpp', include_type: 'system')
subdir('fw')

configure_file(input: 'profile_page.h.in', output: 'profile_page.h',
               configuration: {'PAGE': import('fs').read('profile.html')})

# Where the compiler's library lies, seen from the tool.
to_prefix = ''
foreach part : get_option('bindir').split('/')
  to_prefix += '../'
endforeach
program_source_lib = static_library('ane-program-source', 'program_source.cpp',
  cpp_args: [
    version_define,
    '-DANE_COMPILER_BUILT="../libane/compiler/onnx/libane-compiler.so"',
    '-DANE_COMPILER_INSTALLED="@0@"'.format(to_prefix / get_option('libdir') / 'libane-compiler.so'),
  ],
  dependencies: [runtime_dep, dependency('dl')],
)

ane_tool = executable('ane',
  files(
    'arguments.cpp',
    'assembler.cpp',
    'check.cpp',
    'commands.cpp',
    'compile.cpp',
    'convert.cpp',
    'coredump.cpp',
    'describe.cpp',
    'disasm.cpp',
    'emulation.cpp',
    'help.cpp',
    'info.cpp',
    'main.cpp',
    'manual.cpp',
    'output_files.cpp',
    'port_files.cpp',
    'profile.cpp',
    'report.cpp',
    'run.cpp',
  ),
  cpp_args: version_define,
  dependencies: [runtime_dep, json_dep, lab_dep],
  link_with: program_source_lib,
  install: true,
)

subdir('share')
