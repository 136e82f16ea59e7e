# SPDX-License-Identifier: MIT
#
# The tool writes its own man pages and completions. A cross build that cannot run it takes them
# from a native ane of the same version, on $PATH or named in a native file.
if meson.can_run_host_binaries()
  share_writer = ane_tool
else
  share_writer = find_program('ane', native: true, required: false,
                              version: '==' + meson.project_version())
  if not share_writer.found()
    message('No man pages or completions: they need an exe_wrapper, or a native ane on $PATH')
    subdir_done()
  endif
endif

custom_target('man-pages', output: 'man1', command: [share_writer, 'manual', '-o', '@OUTPUT@'],
              install: true, install_dir: get_option('mandir'), install_tag: 'man')

foreach shell, place : {
  'bash': ['bash-completion/completions', 'ane'],
  'zsh': ['zsh/site-functions', '_ane'],
  'fish': ['fish/vendor_completions.d', 'ane.fish'],
}
  custom_target(shell + '-completion', output: place[1], capture: true,
                command: [share_writer, 'completion', shell],
                install: true, install_dir: get_option('datadir') / place[0], install_tag: 'runtime')
endforeach
