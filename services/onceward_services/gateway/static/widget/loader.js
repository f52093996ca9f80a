// The one script that a site includes. Only a classic script can find its own tag.
{
  const tag = document.currentScript;
  import(new URL("static/widget/widget.js", tag.src)).then(({ mount }) => mount(tag));
}
