"""Puts a study's files into a LaTeX article."""

import re
import subprocess
import zlib


def _run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-3000:]
    return done.stdout


def _typeset(folder):
    return _run(folder, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex")


def compile_latex(results, tables, preamble="", body="", options=""):
    inputs = "".join(rf"\input{{{table.relative_to(results)}}}\clearpage" for table in tables)
    text = (
        rf"\documentclass[{options}]{{article}}\usepackage{{booktabs}}{preamble}"
        rf"\begin{{document}}{body}{inputs}\end{{document}}"
    )
    (results / "paper.tex").write_text(text)
    return _typeset(results)


def type_sizes(pdf):
    """In points, of a PDF that scales nothing."""
    sizes = set()
    for stream in re.findall(
        rb"FlateDecode[^>]*>>\s*stream\r?\n(.*?)endstream", pdf.read_bytes(), re.S
    ):
        content = zlib.decompressobj().decompress(stream)
        sizes |= set(map(float, re.findall(rb"/F\d+ ([\d.]+) Tf", content)))
    return sizes


def check_paper(results, *classes, figures=()):
    """The methods with their references, every table in both forms, and `figures` unscaled."""
    tables = [p for p in results.glob("**/*.tex") if (p.parent / "bare" / p.name).exists()]
    tables = sorted({*tables, results / "table1.tex"} - set(results.glob("msn/*")))
    body = r"\input{methods}\bibliographystyle{plain}\bibliography{references}\clearpage"
    for figure in figures:
        assert min(type_sizes(figure)) >= 7, figure
        body += (
            rf"\begin{{figure}}\includegraphics{{{figure}}}\caption{{A}}\end{{figure}}\clearpage"
        )
    for options in classes:
        bare = sorted(results.glob("**/bare/*.tex")) if options == classes[0] else []
        more = "".join(rf"\noindent\input{{{each}}}\clearpage" for each in bare)
        compile_latex(
            results, tables, r"\usepackage{graphicx}" * bool(figures), body + more, options
        )
        assert "Warning" not in _run(results, "bibtex", "paper")
        log = [_typeset(results) for _ in range(2)][-1]
        assert not re.search("Overfull|too large|undefined", log), log[-3000:]
    sizes = [re.findall(r"\\fontsize{(\d+)}", table.read_text()) for table in tables]
    assert min(int(size) for each in sizes for size in each) >= 7
