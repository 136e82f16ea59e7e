# SPDX-License-Identifier: MIT
compiler_sources = files(
  'compiler.cpp',
  'convolution.cpp',
  'emitter.cpp',
  'evaluate.cpp',
  'functions.cpp',
  'graph.cpp',
  'lowering.cpp',
  'movement.cpp',
  'passes.cpp',
  'product.cpp',
  'reductions.cpp',
  'view.cpp',
)

compiler_lib = static_library('ane-compiler', compiler_sources, dependencies: runtime_dep, pic: true,
                              gnu_symbol_visibility: 'inlineshidden')
compiler_dep = declare_dependency(link_with: compiler_lib, dependencies: runtime_dep)

subdir('onnx')
