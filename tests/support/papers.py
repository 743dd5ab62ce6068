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


def check_paper(results, meant_for, *others, figures=()):
    """The methods with their references and every table, in articles with these options.

    The first also gets the bare tables and the unscaled `figures`, which have one width only.
    """
    tables = [p for p in results.glob("**/*.tex") if (p.parent / "bare" / p.name).exists()]
    tables = sorted({*tables, results / "table1.tex"} - set(results.glob("msn/*")))
    body = r"\input{methods}\bibliographystyle{plain}\bibliography{references}\clearpage"
    sized = [rf"\noindent\input{{{each}}}" for each in sorted(results.glob("**/bare/*.tex"))]
    for figure in figures:
        assert min(type_sizes(figure)) >= 7, figure
        sized.append(rf"\begin{{figure}}\includegraphics{{{figure}}}\caption{{A}}\end{{figure}}")
    for options in (meant_for, *others):
        more = "".join(rf"{each}\clearpage" for each in sized if options == meant_for)
        packages = r"\usepackage{graphicx}" * bool(figures)
        compile_latex(results, tables, packages, body + more, options)
        assert "Warning" not in _run(results, "bibtex", "paper")
        log = [_typeset(results) for _ in range(2)][-1]
        assert not re.search("Overfull|too large|undefined", log), log[-3000:]
        assert not re.search(r"\.\d+pk", log.replace("\n", "")), "a bitmap font"
    sizes = [re.findall(r"\\fontsize{(\d+)}", table.read_text()) for table in tables]
    assert min(int(size) for each in sizes for size in each) >= 7
