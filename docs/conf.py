"""The manual as a site: sphinx-build docs site"""

project = html_title = "covary"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_show_copyright = False
myst_heading_anchors = 3
default_role = "code"
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_param = False  # parameters that share a description stay together
napoleon_custom_sections = [("Attributes", "params_style")]
