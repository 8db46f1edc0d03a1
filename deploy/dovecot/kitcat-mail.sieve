# Copy to /etc/dovecot/, then compile it: sievec /etc/dovecot/kitcat-mail.sieve
#
# Files a message in the folder that kitcat-mail chose. It runs after the user's own script, and
# only for mail that this left in the inbox. If the folder cannot be made, the mail stays there.
require ["fileinto", "mailbox", "variables"];

if header :matches "X-KitCat-Folder" "?*" {
  set "folder" "${0}";
  if mailboxexists "${folder}" {
    fileinto "${folder}";
    stop;
  }
  # Below kitcat-mail/ are the same folders, and there / nests whatever the site's separator is.
  # Maildir++ allows no dot in a new name, so comp.graphics is made as comp/graphics.
  if allof (header :matches "X-KitCat-Folder-Nested" "?*",
            not mailboxexists "kitcat-mail/${folder}") {
    set "folder" "${0}";
  }
  # Clients can open a folder inside the inbox only if it is spelt in capitals.
  if string :comparator "i;ascii-casemap" :matches "${folder}" "inbox/*" {
    set "folder" "INBOX/${1}";
  }
  fileinto :create "kitcat-mail/${folder}";
}
