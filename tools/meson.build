# SPDX-License-Identifier: MIT
json_dep = dependency('jsoncpp', include_type: 'system')
subdir('fw')
subdir('setup')

configure_file(input: 'profile_page.h.in', output: 'profile_page.h',
               configuration: {'PAGE': import('fs').read('profile.html')})

# Where the compiler's library lies, seen from the tool.
compiler_dir = get_option('libdir')
if get_option('wheel')
  compiler_dir = 'lib/python@0@/site-packages/.ane.mesonpy.libs'.format(
    package_python.language_version())
endif
to_prefix = ''
foreach part : get_option('bindir').split('/')
  to_prefix += '../'
endforeach
program_source_lib = static_library('ane-program-source', 'program_source.cpp',
  cpp_args: [
    version_define,
    '-DANE_COMPILER_BUILT="../libane/compiler/onnx/libane-compiler.so"',
    '-DANE_COMPILER_INSTALLED="@0@"'.format(to_prefix / compiler_dir / 'libane-compiler.so'),
  ],
  dependencies: [runtime_dep, dependency('dl')],
)
cpu_provider_lib = static_library('ane-cpu-provider', 'cpu_provider.cpp',
  cpp_args: onnxruntime_dep.found() ? '-DANE_ONNXRUNTIME_PREFIX="@0@"'.format(onnxruntime_prefix) : [],
  dependencies: [runtime_dep, onnxruntime_dep],
)

# What the tests and the fuzzer link too.
tool_parts_lib = static_library('ane-tool-parts',
  files(
    'arguments.cpp',
    'assembler.cpp',
    'coredump.cpp',
    'describe.cpp',
    'emulation.cpp',
    'output_files.cpp',
    'report.cpp',
  ),
  dependencies: [runtime_dep, json_dep],
)
tool_parts_dep = declare_dependency(link_with: tool_parts_lib, dependencies: lab_dep)

ane_tool = executable('ane',
  files(
    'bench.cpp',
    'check.cpp',
    'commands.cpp',
    'compile.cpp',
    'convert.cpp',
    'disasm.cpp',
    'doctor/checks.cpp',
    'doctor/doctor.cpp',
    'doctor/self_test.cpp',
    'fw/fw.cpp',
    'fw/live_verbs.cpp',
    'help.cpp',
    'info.cpp',
    'machine.cpp',
    'main.cpp',
    'manual.cpp',
    'port_files.cpp',
    'profile.cpp',
    'run.cpp',
    'setup.cpp',
    'top.cpp',
  ),
  cpp_args: version_define,
  dependencies: [tool_parts_dep, dependency('libkmod')],
  # The sanitizers' 16 MB of tables would be relocated at each start.
  link_args: get_option('b_sanitize') == 'none' ? [] : ['-no-pie'],
  link_with: [program_source_lib, cpu_provider_lib],
  link_depends: onnx_frontend,  # it is loaded later, but whoever builds the tool wants it
  install: true,
)

subdir('share')
