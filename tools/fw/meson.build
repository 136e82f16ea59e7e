# SPDX-License-Identifier: MIT
lab_table = custom_target('table.inc', output: 'table.inc',
  command: [find_program('../../firmware-notes/generate.py'), '--cpp', '@OUTPUT@'],
  depend_files: files('../../firmware-notes/commands.json'),
)

lab_image_needs = [
  dependency('libzip', required: get_option('fw_images'), include_type: 'system'),
  dependency('libmd', required: get_option('fw_images'), include_type: 'system'),
]
lab_has_images = lab_image_needs[0].found() and lab_image_needs[1].found()

# What reads files, which the fuzzer links too.
lab_readers = files('explain.cpp', 'image.cpp', 'input.cpp', 'script.cpp', 'session.cpp', 'table.cpp',
                    'trace.cpp')
lab_dep = declare_dependency(
  sources: [lab_table, lab_readers, files('fw.cpp', 'live_verbs.cpp')],
  compile_args: '-DANE_FW_IMAGES=@0@'.format(lab_has_images.to_int()),
  dependencies: [fw_dep] + (lab_has_images ? lab_image_needs : []),
)
